{{ include "certferry.resources" . }}
