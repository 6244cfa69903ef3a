// Turns objects into a Helm template. A hole is a string in an object that stands for an expression.
import { toYaml } from '../../files/to-yaml.ts';

// These are valid names, so the manifests can be made with them. The digit gets them quoted, as a name like `123` needs.
export const RELEASE_NAMESPACE = '0-stillpoint-release-namespace';
/** An object in this namespace is repeated for each one that is watched. */
export const WATCHED_NAMESPACE = '0-stillpoint-watched-namespace';

type Filling = 'scalar' | 'optional' | 'spliced';

const hole = (filling: Filling, expression: string): string =>
  `stillpoint-hole-${filling}-${Buffer.from(expression).toString('hex')}`;

const HOLE_LINE = /^( *)(.*)stillpoint-hole-(scalar|optional|spliced)-([0-9a-f]+)$/gm;

export const scalar = (expression: string): string => hole('scalar', expression);
/** A field that is left out if its value is empty. */
export const optional = (expression: string): string => hole('optional', expression);
/** The expression gives YAML, which replaces this item of a list or this field of a map. */
export const spliced = (expression: string): string => hole('spliced', expression);
/** For spreading texts into a map. */
export const entriesOf = (chart: string, expression: string): Record<string, string> => ({
  entries: spliced(`include "${chart}.entries" ${expression}`),
});

export function toTemplate(object: object): string {
  const text = toYaml([object])
    // The author's text, such as a description in a CRD, must not be run.
    .replaceAll('{{', '{{ "{{" }}')
    .replace(HOLE_LINE, (_line, indent: string, head: string, filling: Filling, hex: string) => {
      const expression = Buffer.from(hex, 'hex').toString();
      if (filling === 'scalar') return `${indent}${head}{{ ${expression} }}`;
      if (filling === 'spliced')
        return `${indent}{{- with ${expression} }}{{ . | trim | nindent ${indent.length} }}{{ end }}`;
      // Unlike toYaml, toJson escapes what Helm would delete or trim.
      const lines = [`{{- with ${expression} }}`, `${head.trim()} {{ toJson . }}`, '{{- end }}'];
      return lines.map((line) => indent + line).join('\n');
    })
    .replaceAll(RELEASE_NAMESPACE, '{{ $.Release.Namespace }}');
  if (!text.includes(WATCHED_NAMESPACE)) return `---\n${text}`;
  const repeated = text.replaceAll(WATCHED_NAMESPACE, '{{ $watched }}');
  return `{{- range $watched := $.Values.watchNamespaces }}\n---\n${repeated}{{- end }}\n`;
}

export const when = (condition: string, then: string, otherwise = ''): string =>
  then || otherwise ? `{{- if ${condition} }}\n${then}${otherwise && `{{- else }}\n${otherwise}`}{{- end }}\n` : '';
