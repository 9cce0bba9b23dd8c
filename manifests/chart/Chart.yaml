apiVersion: v2
name: poolguard
description: A Kubernetes admission webhook that routes pods to their node pools and keeps everyone else out
version: 0.2.0
appVersion: 0.2.0
