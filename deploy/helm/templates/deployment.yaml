apiVersion: apps/v1
kind: Deployment
metadata: {{- include "toolgate.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: {{- include "toolgate.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "toolgate.labels" . | nindent 8 }}
      annotations:
        # Variables are read only at the start.
        checksum/secret: {{ toJson .Values.secret.values | sha256sum }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      terminationGracePeriodSeconds: {{ add .Values.drainSeconds 20 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "toolgate.selector" . | nindent 14 }}
      containers:
        - name: toolgate
          image: {{ required "set `image.repository`" .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
          ports:
            - { name: mcp, containerPort: 8700 }
            - { name: admin, containerPort: 8701 }
          envFrom:
            - secretRef:
                name: {{ .Values.secret.name | default (include "toolgate.name" .) }}
          env:
            - { name: POD_IP, valueFrom: { fieldRef: { fieldPath: status.podIP } } }
            {{- range $name, $value := .Values.env }}
            - { name: {{ quote $name }}, value: {{ toString $value | toJson }} }
            {{- end }}
          startupProbe: { httpGet: { path: /health, port: mcp }, periodSeconds: 1, failureThreshold: 60 }
          # A restart would not bring a store back, and would lose the entries that wait for it.
          livenessProbe: { httpGet: { path: /health, port: mcp }, timeoutSeconds: 5 }
          readinessProbe: { httpGet: { path: /ready, port: mcp }, periodSeconds: 2, timeoutSeconds: 2 }
          # Lets the Service stop sending before the listener closes.
          lifecycle: { preStop: { sleep: { seconds: 5 } } }
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/toolgate, readOnly: true }
            - { name: state, mountPath: /var/lib/toolgate }
            - { name: tmp, mountPath: /tmp }
            {{- with .Values.volumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - name: config
          configMap:
            name: {{ include "toolgate.name" . }}
            items:
              - { key: gateway.toml, path: gateway.toml }
              {{- if .Values.lock }}
              - { key: gateway.lock, path: gateway.lock }
              {{- end }}
              {{- range $folder, $ending := dict "namespaces" "toml" "policies" "toml" "agents" "agent.yaml" }}
              {{- range $name, $_ := get $.Values $folder }}
              - { key: {{ $folder }}.{{ $name }}.{{ $ending }}, path: {{ $folder }}/{{ $name }}.{{ $ending }} }
              {{- end }}
              {{- end }}
        - { name: state, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
        {{- with .Values.volumes }}{{ toYaml . | nindent 8 }}{{ end }}
