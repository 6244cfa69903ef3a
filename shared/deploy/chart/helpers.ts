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
  valueFrom: {{- toYaml $value | nindent 4 }}
  {{- else if ne (toString $value) "" }}
  value: {{ kindIs "string" $value | ternary $value (toJson $value) | replace "$" "$$" | quote }}
  {{- end }}
{{- end }}
{{- with (first .).Values.watchNamespaces }}
- name: STILLPOINT_WATCH_NAMESPACES
  value: {{ join "," . | quote }}
{{- end }}
{{- end }}

{{- /* A pod of another release than its ServiceAccount names leaves the work to that one. A rollback gives the old id. */}}
{{- define "${chart}.release" -}}
{{- $values := pick (last .) "envFrom" "volumes" "volumeMounts" "serviceAccount" }}
{{- list (index . 1) (include "${chart}.image" .) (include "${chart}.env" .) $values | toJson | sha256sum | trunc 12 | quote }}
{{- end }}
`;
