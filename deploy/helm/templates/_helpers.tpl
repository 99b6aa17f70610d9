{{- define "toolgate.name" -}}
{{- ternary .Release.Name (printf "%s-toolgate" .Release.Name) (contains "toolgate" .Release.Name) | trunc 57 | trimSuffix "-" -}}
{{- end -}}

{{- define "toolgate.selector" -}}
app.kubernetes.io/name: toolgate
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end -}}

{{- define "toolgate.labels" -}}
{{ include "toolgate.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "toolgate.metadata" -}}
name: {{ include "toolgate.name" . }}
labels: {{- include "toolgate.labels" . | nindent 2 }}
{{- end -}}

{{- define "toolgate.settings" -}}
{{- if regexMatch "(?m)^\\s*(\\[tls\\]|tls\\.)" .Values.gateway }}{{ fail "the chart does not support `[tls]`; end TLS at an ingress or a mesh" }}{{ end -}}
listen = "0.0.0.0:8700"
state = "/var/lib/toolgate/state"
frozen = true
drain = "{{ .Values.drainSeconds }}s"
admin.listen = "0.0.0.0:8701"
store.postgres = "${DATABASE_URL}"
store.redis = "${REDIS_URL}"
store.advertise = "http://${POD_IP}:8700"
{{ required "set `gateway`, with `[auth]` or `[principals]`" .Values.gateway | trimPrefix "\ufeff" }}
{{- end -}}
