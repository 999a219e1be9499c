# All that Updraft needs in a management cluster. It reads no Secret here.
#
# - Replace "fleet" with your Cluster's namespace.
# - Replace the AWS and kubeadm kinds with your own, in the ClusterRole too. Mind the group: those of CAPV's
#   supervisor are in vmware.infrastructure.cluster.x-k8s.io.
# - On Azure, also allow get on azureclusters and their CRD. A class with no catalog reads its region there.
# - Leave out the Role, and its binding, of a kind of node class that you do not use.
# - If Updraft runs in the management cluster itself, make its own ServiceAccount the subject of each binding.
apiVersion: v1
kind: ServiceAccount
metadata: { name: updraft, namespace: fleet }
---
# For a ClusterAPINodeClass.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: updraft-machines, namespace: fleet }
rules:
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters]
    verbs: [get]
  - apiGroups: [controlplane.cluster.x-k8s.io]
    resources: [kubeadmcontrolplanes]
    verbs: [get]
  # The patch makes the Cluster an owner of a template. resourceNames may narrow these two rules.
  - apiGroups: [bootstrap.cluster.x-k8s.io]
    resources: [kubeadmconfigtemplates]
    verbs: [get, patch]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [awsmachinetemplates]
    verbs: [get, patch]
  # The patch tells Cluster API that a node is drained already.
  - apiGroups: [cluster.x-k8s.io]
    resources: [machines]
    verbs: [get, list, create, patch, delete]
  # Only "updraft uninstall --release" patches these two, to remove the ownership labels.
  - apiGroups: [bootstrap.cluster.x-k8s.io]
    resources: [kubeadmconfigs]
    verbs: [list, create, patch, delete]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [awsmachines]
    verbs: [list, create, patch, delete]
  # With gcpmachines, add this rule. CAPG tells of a failed launch only in an event.
  # - apiGroups: ['']
  #   resources: [events]
  #   verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: updraft-machines, namespace: fleet }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: updraft-machines }
subjects: [{ kind: ServiceAccount, name: updraft, namespace: fleet }]
---
# For a ClusterAPIGroupNodeClass.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: updraft-groups, namespace: fleet }
rules:
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters]
    verbs: [get]
  - apiGroups: [controlplane.cluster.x-k8s.io]
    resources: [kubeadmcontrolplanes]
    verbs: [get]
  - apiGroups: [cluster.x-k8s.io]
    resources: [machinedeployments, machinepools]
    verbs: [get, list, patch]
  - apiGroups: [cluster.x-k8s.io]
    resources: [machines]
    verbs: [get, list, patch, delete]
  # No other bootstrap provider's objects are read for a group.
  - apiGroups: [bootstrap.cluster.x-k8s.io]
    resources: [kubeadmconfigs, kubeadmconfigtemplates]
    verbs: [get]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [awsmachinetemplates, awsmachinepools]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: updraft-groups, namespace: fleet }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: updraft-groups }
subjects: [{ kind: ServiceAccount, name: updraft, namespace: fleet }]
---
# A label on each of these says which API version to use.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: updraft-machine-kinds }
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      - awsmachines.infrastructure.cluster.x-k8s.io
      - awsmachinetemplates.infrastructure.cluster.x-k8s.io
      - awsmachinepools.infrastructure.cluster.x-k8s.io
      - kubeadmconfigs.bootstrap.cluster.x-k8s.io
      - kubeadmconfigtemplates.bootstrap.cluster.x-k8s.io
      - kubeadmcontrolplanes.controlplane.cluster.x-k8s.io
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: updraft-machine-kinds-fleet }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: updraft-machine-kinds }
subjects: [{ kind: ServiceAccount, name: updraft, namespace: fleet }]
