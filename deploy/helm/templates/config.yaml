{{- /* One object, so that a running pod gets a change to several files in one step. */ -}}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "toolgate.metadata" . | nindent 2 }}
data:
  gateway.toml: {{ include "toolgate.settings" . | toJson }}
  {{- with .Values.lock }}
  gateway.lock: {{ toJson . }}
  {{- end }}
  {{- range $folder, $ending := dict "namespaces" "toml" "policies" "toml" "agents" "agent.yaml" }}
  {{- range $name, $text := get $.Values $folder }}
  {{ $folder }}.{{ $name }}.{{ $ending }}: {{ toJson $text }}
  {{- end }}
  {{- end }}
{{- if not .Values.secret.name }}
{{- range $key := list "DATABASE_URL" "REDIS_URL" }}
{{- $_ := required (printf "set `secret.name`, or `secret.values.%s`" $key) (get $.Values.secret.values $key) }}
{{- end }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "toolgate.metadata" . | nindent 2 }}
stringData:
  {{- range $name, $value := .Values.secret.values }}
  {{ $name }}: {{ toString $value | toJson }}
  {{- end }}
{{- end }}
