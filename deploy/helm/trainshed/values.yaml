volume:
  # The ReadWriteMany claim that holds the server's home, and with it every job's folder.
  existingClaim: trainshed

# The server's `kubernetes` settings, as docs/kubernetes.md lists them. The chart fills in
# `namespace`, `claim` and `priority_classes`.
kubernetes:
  # auto, volcano or default. With `default`, the server gets no rights over Volcano's objects.
  scheduler: auto

priorityClasses:
  create: true
  values: {low: 1000, medium: 2000, high: 3000}

# Any other settings of the server, as docs/server.md lists them.
settings: {}
