import { expect, test } from 'vitest';
import { QemuBaker } from '../../../lib/providers/qemu/bake/baker.ts';
import { qemuArguments } from '../../../lib/providers/qemu/guest.ts';
import { qemuClass } from '../../support/qemu.ts';

test("a builder's one network leads only to its registries", () => {
  const spec = { name: 'builder', cpus: 1, memoryMiB: 2048 };
  const args = qemuArguments({ spec, registries: ['localhost:5000', '127.0.0.2'] });
  expect(args.filter((_, index) => args[index - 1] === '-netdev')).toEqual([
    'user,id=net,restrict=on,ipv6=off,guestfwd=tcp:10.0.2.101:1-cmd:socat - TCP:127.0.0.1:5000,' +
      'guestfwd=tcp:10.0.2.101:2-cmd:socat - TCP:127.0.0.2:80',
  ]);
});

test.each([
  [['localhost:5000', 'localhost.a.test'], {}, '--images'],
  [['127.0.0.1.a.test'], {}, '--images'],
  [[], { arch: 'arm64' }, '--arch'],
  [[], { builderType: 'large' }, '--builder-type'],
  [[], { builderIdentity: 'me' }, '--builder-identity'],
  [[], { base: '/nowhere' }, '--base'],
])('registries %j with %j are refused for %s', async (registries, options, field) => {
  await expect(new QemuBaker({}, { registries }).site(qemuClass(), options)).rejects.toMatchObject({ field });
});
