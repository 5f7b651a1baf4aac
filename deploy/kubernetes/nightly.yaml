# Retrains topics, and publishes them unless over a tenth of the labels would change. Publish the first model yourself.
# The claim turnstream-data holds topics.yaml and a directory of transcripts.
apiVersion: batch/v1
kind: CronJob
metadata: {name: turnstream-nightly}
spec:
  schedule: 17 3 * * *
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      activeDeadlineSeconds: 14400
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: train
              image: turnstream-train
              workingDir: /data
              command: [sh, -ec]
              args:
                - |
                  set -- ${TURNSTREAM_MAPPING:+--mapping "$TURNSTREAM_MAPPING"}
                  turnstream-train topics --train transcripts --topics topics.yaml --base current --out "$HOME/new" "$@"
                  turnstream-train evaluate --model "$HOME/new" --against current --data transcripts --max-change 0.1 \
                    --json "$@" > /dev/null  # the report quotes transcripts, which stay out of logs
                  turnstream models publish "$HOME/new"
              envFrom:
                - configMapRef: {name: turnstream}
                - secretRef: {name: turnstream, optional: true}
              resources:
                requests: {cpu: "2", memory: 4Gi}
                limits: {cpu: "2", memory: 8Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: tmp, mountPath: /tmp}
                - {name: data, mountPath: /data, readOnly: true}
          volumes:
            - {name: tmp, emptyDir: {}}
            - {name: data, persistentVolumeClaim: {claimName: turnstream-data}}
