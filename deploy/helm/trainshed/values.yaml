# docs/kubernetes.md leads through an installation.

# The server's image, built from deploy/containers/server.Containerfile. None is published, so this is required.
image: ""
imagePullPolicy: IfNotPresent
# Names of Secrets. They serve the server's image, the engine's and the default ones, and no image that a job names.
imagePullSecrets: []

# The server's `kubernetes` settings. The chart fills in `namespace`, `claim` and `mount_path`.
kubernetes:
  # auto, volcano or default. With `default`, the server gets no rights over Volcano's objects.
  scheduler: auto
  # engine_image: registry.example.com/trainshed-engine:1.0.0
  # default_image: registry.example.com/trainshed-engine:1.0.0

# Any other settings of the server, as docs/server.md lists them.
settings: {}

# Holds the server's home, and with it every job's folder. `helm uninstall` leaves it.
volume:
  # Of a class that offers ReadWriteMany. Empty means the cluster's default class.
  storageClass: ""
  size: 500Gi
  # A claim of your own, in place of those two.
  existingClaim: ""
  # For a volume whose top folder belongs to root: an init container, as root, gives that one folder to `user`.
  chown: false

# The server runs as this user, and so does a job that names no other.
user: {uid: 1000, gid: 1000}

postgresql:
  # A Secret that holds postgresql://USER:PASSWORD@HOST/NAME. Without one, the database is SQLite on the volume.
  existingSecret: ""
  key: url

service:
  type: ClusterIP
  annotations: {}

ingress:
  # With a host, the chart makes an Ingress.
  host: ""
  # TensorBoard shows what jobs wrote, so it must not share the console's name. Without this it is out of reach.
  tensorboardHost: ""
  className: ""
  # A TLS Secret for both names. If TLS ends before the Ingress, give `public_url` and `tensorboard_url` in `settings`.
  tlsSecret: ""
  annotations: {}

priorityClasses:
  create: true
  values: {low: 1000, medium: 2000, high: 3000}

# Keeps the pod, and starts no server in it: for `trainshed server restore`, or the doctor when the server cannot start.
maintenance: false

# These are for the server's pod, in Kubernetes's own terms.
resources:
  requests: {cpu: 250m, memory: 1Gi}
extraEnv: []
# The server must see a storage's folder too, at the path under which it is registered.
extraVolumes: []
extraVolumeMounts: []
nodeSelector: {}
tolerations: []
affinity: {}
podAnnotations: {}
