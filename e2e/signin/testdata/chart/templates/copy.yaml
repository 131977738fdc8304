{{- $settings := lookup "v1" "ConfigMap" .Release.Namespace .Values.source }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  greeting: {{ $settings.data.greeting | quote }}
