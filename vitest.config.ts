import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    // A control plane is four busy processes, so more workers than this only starve each other.
    maxWorkers: 3,
    env: { AWS_EC2_METADATA_DISABLED: 'true' },
    projects: [
      // Loading the modules anew for each file would take longer than most files' tests.
      {
        extends: true,
        test: { name: 'unit', include: ['test/unit/**/*.test.ts'], testTimeout: 60_000, isolate: false },
      },
      {
        extends: true,
        test: {
          name: 'package',
          include: ['test/package/*.test.ts'],
          testTimeout: 900_000,
          hookTimeout: 300_000,
        },
      },
      {
        extends: true,
        test: {
          name: 'terraform',
          include: ['test/terraform/*.test.ts'],
          testTimeout: 300_000,
          hookTimeout: 900_000,
        },
      },
      {
        extends: true,
        test: {
          name: 'nodes',
          globalSetup: ['test/support/install-binaries.ts', 'test/support/refresh-bundle.ts'],
          include: ['test/nodes/*.test.ts'],
          testTimeout: 300_000,
          hookTimeout: 300_000,
        },
      },
      // These need other projects' files, whose paths come from the environment.
      {
        extends: true,
        test: {
          name: 'peers',
          globalSetup: ['test/support/install-binaries.ts', 'test/support/refresh-bundle.ts'],
          include: ['test/peers/**/*.test.ts'],
          testTimeout: 300_000,
          hookTimeout: 300_000,
        },
      },
      {
        extends: true,
        test: {
          name: 'browser',
          include: ['test/browser/*.test.ts'],
          testTimeout: 120_000,
          hookTimeout: 120_000,
        },
      },
      {
        extends: true,
        test: {
          name: 'e2e',
          globalSetup: ['test/support/install-binaries.ts', 'test/support/refresh-bundle.ts'],
          include: ['test/e2e/**/*.test.ts', 'test/chaos/*.test.ts'],
          isolate: false,
          testTimeout: 300_000,
          hookTimeout: 300_000,
        },
      },
    ],
  },
});
