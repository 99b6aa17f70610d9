apiVersion: v1
kind: Service
metadata: {{- include "toolgate.metadata" . | nindent 2 }}
spec:
  selector: {{- include "toolgate.selector" . | nindent 4 }}
  ports:
    - { name: mcp, port: 8700, targetPort: mcp }
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "toolgate.name" . }}-admin
  labels: {{- include "toolgate.labels" . | nindent 4 }}
spec:
  # Metrics and the console matter most while a store is away.
  publishNotReadyAddresses: true
  selector: {{- include "toolgate.selector" . | nindent 4 }}
  ports:
    - { name: admin, port: 8701, targetPort: admin }
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "toolgate.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "toolgate.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{ port: 8700 }]
      from:
        - podSelector:
            matchLabels: {{- include "toolgate.selector" . | nindent 14 }}
        {{- with .Values.networkPolicy.clients }}{{ toYaml . | nindent 8 }}{{ end }}
    {{- with .Values.networkPolicy.operators }}
    - ports: [{ port: 8701 }]
      from: {{ toJson . }}
    {{- end }}
  egress:
    - ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
    - ports: [{ port: 8700 }]
      to:
        - podSelector:
            matchLabels: {{- include "toolgate.selector" . | nindent 14 }}
    {{- with .Values.networkPolicy.egress }}{{ toYaml . | nindent 4 }}{{ end }}
{{- end }}
