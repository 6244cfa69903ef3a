// `admit` and `versions` as their author writes them.
import type { Metadata } from '../../kube/objects.ts';
import type { Parent, Schema } from './hooks.ts';
import type { CompileCheck, HookReturn, ResultFlaws } from './input.ts';

type Parsed<Given> = Given extends Schema ? Given['_zod']['output'] : Record<string, unknown>;
type Written<Given> = Given extends Schema ? Given['_zod']['input'] : Record<string, unknown>;
type Field<Resource, Key extends string> = Key extends keyof Resource ? Resource[Key] : undefined;

/** On create, the server has not yet given it a uid, nor a name if it has `generateName`. */
type Arriving<Resource> = Omit<Parent<Resource>, 'metadata'> & {
  metadata: Metadata & (Resource extends { scope: 'Cluster' } ? unknown : { namespace: string });
};

/** The argument of `admit`. */
export interface AdmitContext<Resource> {
  /** Its spec has passed the schema. */
  parent: Arriving<Resource>;
  /** Undefined on create. A spec that is invalid is passed as it is stored. */
  old: Parent<Resource> | undefined;
}

export interface AdmitResult<Resource> {
  /** Stored in place of the spec that was sent. */
  spec?: Written<Field<Resource, 'spec'>> | undefined;
  /** Shown by kubectl. */
  warnings?: readonly string[] | undefined;
}

export interface Admits<Resource, Admitted extends HookReturn<unknown>> {
  /** Checks a parent, and may give it defaults, before it is stored. Throw a `PermanentError` to refuse it. */
  admit?: (context: AdmitContext<Resource>) => Admitted | Promise<Admitted>;
}

export type AdmitVerdict<Resource, Admitted> = CompileCheck<'admit', ResultFlaws<Admitted, AdmitResult<Resource>>>;

/** `Specs` and `Statuses` are the schemas by version. Each is inferred apart, as only one can be from a mapped type. */
export interface Versions<Resource, Specs, Statuses> {
  /** Further versions with schemas of their own. `up` leads to `version`, and `down` from it. */
  versions?: {
    [Name in keyof Specs]: {
      spec: Specs[Name];
      up: (old: Parsed<NoInfer<Specs[Name]>>) => Written<Field<NoInfer<Resource>, 'spec'>>;
      down: (spec: Parsed<Field<NoInfer<Resource>, 'spec'>>) => Written<NoInfer<Specs[Name]>>;
    };
  } & {
    [Name in keyof Statuses]: {
      /** Left out, the status is the same as in `version`. */
      status?: {
        schema: Statuses[Name];
        up: (old: Partial<Written<NoInfer<Statuses[Name]>>>) => Partial<Written<Field<NoInfer<Resource>, 'status'>>>;
        down: (
          status: Partial<Written<Field<NoInfer<Resource>, 'status'>>>,
        ) => Partial<Written<NoInfer<Statuses[Name]>>>;
      };
    };
  };
}
