# With no rules these match nothing. The server adds rules, matchConditions and caBundle once it answers.
# It routes from the first, whose name sorts after other webhooks', and makes the second its owner.
{{- range list "zzzz-poolguard" "poolguard" }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ . }}
  {{- include "poolguard.webhookMetadata" $ | nindent 2 }}
webhooks:
{{ include "poolguard.webhook" (list $ "route" "/mutate" "Fail" false) }}
  reinvocationPolicy: IfNeeded
---
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: poolguard
  {{- include "poolguard.webhookMetadata" . | nindent 2 }}
webhooks:
{{ include "poolguard.webhook" (list . "pods" "/validate" "Fail" false) }}
{{ include "poolguard.webhook" (list . "bindings" "/validate" "Fail" false) }}
{{ include "poolguard.webhook" (list . "scheduler-bindings" "/validate-scheduler-binding" "Ignore" false 2) }}
{{ include "poolguard.webhook" (list . "workloads" "/validate" "Ignore" false) }}
{{ include "poolguard.webhook" (list . "policy" "/validate-policy" "Ignore" true) }}
