// The fields that both of Cluster API's node classes have.
import { z } from 'zod';
import { checked, duration } from './fields.ts';

export const objectNameField = checked(z.string().max(253), (value) =>
  /^[a-z\d]([a-z\d.-]*[a-z\d])?$/.test(value)
    ? undefined
    : `"${value}" is not a name: use lower-case letters, digits, dashes and dots`,
);

export const clusterApiFields = {
  cluster: z
    .strictObject({
      name: objectNameField.describe("The Cluster's name."),
      namespace: objectNameField.describe('Its namespace, which also holds the templates and the Machines.'),
    })
    .describe('The Cluster object that stands for the cluster Updraft runs in.'),
  kubeconfigSecretRef: z
    .strictObject({
      name: objectNameField.describe("The Secret's name, in Updraft's own namespace."),
      key: z.string().min(1).default('value').describe('The key that holds the kubeconfig.'),
    })
    .optional()
    .describe('Leads to a separate management cluster. It may name no command, auth provider or file.'),
  machineTimeout: duration
    .default('10m')
    .describe('How long a Machine may be without a Node before another offering is tried.'),
};
