apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "injector.configurationMetadata" . | nindent 2 }}
webhooks:
  - name: pods.injector.certferry
    {{- include "injector.webhook" (list . "/mutate") | nindent 4 }}
    # A pod that asks for certferry must not start without it.
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    rules:
      - { operations: [CREATE], apiGroups: [''], apiVersions: [v1], resources: [pods], scope: Namespaced }
    matchConditions:
      - {{ include "injector.inNamespaces" $ | nindent 8 | trim }}
      - name: asks-for-certferry
        expression: {{ printf "%s && !(%s)" (include "injector.isAnnotated" (list . "object")) (include "injector.isTurnedOff" .) | quote }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "injector.configurationMetadata" . | nindent 2 }}
webhooks:
  {{- range list
    (dict "name" "workloads" "template" "object.spec.?template" "resources" (dict "apps" (list "deployments" "statefulsets" "daemonsets" "replicasets") "batch" (list "jobs") "argoproj.io" (list "rollouts")))
    (dict "name" "cronjobs" "template" "object.spec.jobTemplate.spec.template" "resources" (dict "batch" (list "cronjobs"))) }}
  - name: {{ .name }}.injector.certferry
    {{- include "injector.webhook" (list $ "/validate") | nindent 4 }}
    # This check only brings the news early. Each pod is checked again, so an outage need not block workloads.
    failurePolicy: Ignore
    rules:
      {{- range $group, $resources := .resources }}
      - { operations: [CREATE, UPDATE], apiGroups: [{{ $group }}], apiVersions: [{{ eq $group "argoproj.io" | ternary "v1alpha1" "v1" }}], resources: {{ toJson $resources }}, scope: Namespaced }
      {{- end }}
    matchConditions:
      - {{ include "injector.inNamespaces" $ | nindent 8 | trim }}
      # Lookalikes, and annotations on the workload itself, would do nothing, so they are refused.
      - name: asks-for-certferry
        expression: {{ printf "%s || %s || %s || %s" (include "injector.hasLookalike" .template) (include "injector.hasLookalike" "object") (include "injector.isAnnotated" (list $ .template)) (include "injector.isAnnotated" (list $ "object")) | quote }}
  {{- end }}
  - name: lookalikes.injector.certferry
    {{- include "injector.webhook" (list . "/validate") | nindent 4 }}
    failurePolicy: Ignore
    rules:
      - { operations: [CREATE], apiGroups: [''], apiVersions: [v1], resources: [pods], scope: Namespaced }
    matchConditions:
      - {{ include "injector.inNamespaces" . | nindent 8 | trim }}
      - name: has-lookalike
        expression: {{ include "injector.hasLookalike" "object" | quote }}
