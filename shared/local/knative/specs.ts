// The fields of Knative's resources that the stand-ins obey.
import type { Labels } from '../../kube/labels.ts';
import type { TypeRef } from '../../kube/objects.ts';

export interface Destination {
  ref?: TypeRef & { name: string };
  uri?: string;
}

/** Gives the URL of a destination, or throws if it names nothing that runs. */
export type Resolve = (destination: Destination) => string;

export interface SourceSpec {
  sink: Destination;
  ceOverrides?: { extensions?: Record<string, string> };
}

export interface LabelSelector {
  matchLabels?: Labels;
  matchExpressions?: { key: string; operator: 'In' | 'NotIn' | 'Exists' | 'DoesNotExist'; values?: string[] }[];
}

export interface ApiServerSourceSpec extends SourceSpec {
  mode?: 'Resource' | 'Reference';
  serviceAccountName?: string;
  namespaceSelector?: LabelSelector;
  resources: (TypeRef & { selector?: LabelSelector })[];
}

export interface PingSourceSpec extends SourceSpec {
  schedule: string;
  timezone?: string;
  contentType?: string;
  data?: string;
}

export interface SinkBindingSpec extends SourceSpec {
  subject: TypeRef & { selector: LabelSelector };
}

export interface Filter {
  exact?: Record<string, string>;
  prefix?: Record<string, string>;
  suffix?: Record<string, string>;
  all?: Filter[];
  any?: Filter[];
  not?: Filter;
}

export interface DeliverySpec {
  retry?: number;
  backoffPolicy?: 'linear' | 'exponential';
  backoffDelay?: string;
  timeout?: string;
  retryAfterMax?: string;
  deadLetterSink?: Destination;
}

export interface TriggerSpec {
  broker: string;
  filters?: Filter[];
  subscriber: Destination;
  delivery?: DeliverySpec;
}
