apiVersion: v2
name: trainshed
description: Train, fine-tune and evaluate models on a Kubernetes cluster
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
