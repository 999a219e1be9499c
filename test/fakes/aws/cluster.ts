// EKS's clusters, and IAM's instance profiles.
import { refuse } from './wire.ts';

export const eksActions = {
  DescribeCluster: (account, { name }) => ({
    cluster:
      account.clusters.find((each) => each.name === name) ??
      refuse('ResourceNotFoundException', `No cluster found for name: ${name}.`, 404),
  }),
};

const profileNamed = (account, name) =>
  account.profiles.find(({ InstanceProfileName }) => InstanceProfileName === name) ??
  refuse('NoSuchEntity', `Instance Profile ${name} cannot be found.`, 404);

export const roleNamed = (account, name) =>
  account.roles.find(({ RoleName }) => RoleName === name) ??
  refuse('NoSuchEntity', `The role with name ${name} cannot be found.`, 404);

export const iamActions = {
  GetInstanceProfile: (account, { InstanceProfileName }) => ({
    InstanceProfile: profileNamed(account, InstanceProfileName),
  }),

  ListInstanceProfiles: (account, { PathPrefix = '/' }) => ({
    InstanceProfiles: account.profiles.filter(({ Path }) => Path.startsWith(PathPrefix)),
    IsTruncated: false,
  }),

  CreateInstanceProfile(account, { InstanceProfileName: name, Path }) {
    if (!/^[\w+=,.@-]{1,128}$/.test(name)) refuse('ValidationError', 'The instance profile name is invalid.');
    if (account.profiles.some(({ InstanceProfileName }) => InstanceProfileName === name))
      refuse('EntityAlreadyExists', `Instance Profile ${name} already exists.`, 409);
    return { InstanceProfile: account.addProfile(name, undefined, Path, account.clock.now()) };
  },

  AddRoleToInstanceProfile(account, { InstanceProfileName, RoleName }) {
    const [{ Roles }, role] = [profileNamed(account, InstanceProfileName), roleNamed(account, RoleName)];
    if (Roles.length > 0)
      refuse('LimitExceeded', 'Cannot exceed quota for InstanceSessionsPerInstanceProfile: 1', 409);
    Roles.push(role);
  },

  RemoveRoleFromInstanceProfile(account, { InstanceProfileName }) {
    profileNamed(account, InstanceProfileName).Roles = [];
  },

  DeleteInstanceProfile(account, { InstanceProfileName }) {
    const profile = profileNamed(account, InstanceProfileName);
    if (profile.Roles.length > 0)
      refuse('DeleteConflict', 'Cannot delete entity, must remove roles from instance profile first.', 409);
    account.profiles.splice(account.profiles.indexOf(profile), 1);
  },
};
