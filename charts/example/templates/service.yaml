apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    app: {{ .Release.Name | quote }}
  ports:
    - { name: https, port: 443, targetPort: https }
