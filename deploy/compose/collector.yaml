receivers:
  otlp:
    protocols:
      http: { endpoint: "0.0.0.0:4318" }
processors:
  batch:
exporters:
  # Put your tracing system's exporter here.
  debug:
service:
  pipelines:
    traces: { receivers: [otlp], processors: [batch], exporters: [debug] }
