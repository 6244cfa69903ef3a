import { spliced } from './holes.ts';

/** For spreading into an object's labels. */
export const helmLabels = (chart: string): Record<string, string> => ({ helm: spliced(`include "${chart}.labels" $`) });

/** Named templates are shared with every other chart of a release, so each begins with the name of its own. */
export const helpersOf = (chart: string): string => `
{{- define "${chart}.labels" -}}
app.kubernetes.io/managed-by: {{ .Release.Service }}
app.kubernetes.io/instance: {{ quote .Release.Name }}
app.kubernetes.io/part-of: {{ quote .Chart.Name }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | trunc 63 | trimAll "-._" }}
{{- end }}

{{- /* Helm deletes its own words for a missing value wherever they stand, so their bracket is escaped. */}}
{{- define "${chart}.quote" -}}
{{- quote . | replace "<" "\\\\u003c" }}
{{- end }}

{{- define "${chart}.entries" -}}
{{- range $key, $text := . }}
{{ quote $key }}: {{ include "${chart}.quote" $text }}
{{- end }}
{{- end }}

{{- /* The others take the root and one operator's values. */}}
{{- define "${chart}.image" -}}
{{- $image := (last .).image }}
{{- $tag := $image.tag | default (first .).Chart.AppVersion | toJson | trimAll "\\"" }}
{{- $image.repository }}:{{ $tag }}{{ with $image.digest }}@{{ . }}{{ end }}
{{- end }}

{{- /* The kubelet expands $(NAME), and reads $$ as $. */}}
{{- define "${chart}.env" -}}
{{- range $name, $value := (last .).env }}
- name: {{ quote $name }}
  {{- if kindIs "map" $value }}
  valueFrom: {{ toJson $value }}
  {{- else if ne (toString $value) "" }}
  value: {{ kindIs "string" $value | ternary $value (toJson $value) | replace "$" "$$" | include "${chart}.quote" }}
  {{- end }}
{{- end }}
{{- with (first .).Values.watchNamespaces }}
- name: STILLPOINT_WATCH_NAMESPACES
  value: {{ join "," . | quote }}
{{- end }}
{{- end }}

{{- /* A digest of what the pod runs. A rollback gives the old one. */}}
{{- define "${chart}.release" -}}
{{- $values := pick (last .) "envFrom" "volumes" "volumeMounts" "serviceAccount" }}
{{- list (index . 1) (include "${chart}.image" .) (include "${chart}.env" .) $values | toJson | sha256sum | trunc 12 | quote }}
{{- end }}
`;
