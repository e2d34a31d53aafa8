apiVersion: v2
name: trainshed
description: Train, fine-tune and evaluate models on a Kubernetes cluster
type: application
version: 1.0.0
appVersion: 1.0.0
kubeVersion: ">=1.27.0-0"
annotations:
  artifacthub.io/license: Apache-2.0
