apiVersion: v2
name: toolgate
description: Replicas of the toolgate MCP gateway, on a PostgreSQL and a Redis that you provide
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
