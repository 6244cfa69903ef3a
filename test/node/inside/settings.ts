// The files that the node's programs read. Most settings keep them from cgroups and from what is the whole machine's.
import { mkdir, writeFile } from 'node:fs/promises';
import path from 'node:path';
import { run } from '../../../shared/local/cluster/programs.ts';
import { kubeconfigIn, NODE_IP, NODE_NAME, PAUSE_IMAGE, POD_RANGE, SERVICE_RANGE } from '../layout.ts';
import type { Tools } from '../tools.ts';

const CONTAINERD = 'unix:///run/containerd/containerd.sock';
/** The default is under /usr. */
export const VOLUME_PLUGINS = '/var/lib/kubelet/volume-plugins';

const json = JSON.stringify;
const quoted = (word: string): string => `'${word.replaceAll("'", "'\\''")}'`;
/** Runs a program that is not where it was built to be. */
const wrapper = (libraries: string, ...command: string[]): string =>
  `#!/bin/sh\nLD_LIBRARY_PATH=${quoted(libraries)} exec ${command.map(quoted).join(' ')} "$@"\n`;

export async function writeSettings(folder: string, tools: Tools): Promise<void> {
  const kubernetesVersion = /v[\d.]+/.exec((await run('kubelet', ['--version'])).stdout)[0];
  const maxOpenFiles = Number((await run('sh', ['-c', 'ulimit -Hn'])).stdout);
  const files = {
    'bin/crun': wrapper(`${tools.containers}/../lib`, `${tools.containers}/crun`, '--cgroup-manager=disabled'),
    'bin/nft': wrapper(`${tools.debian}/usr/lib/x86_64-linux-gnu`, `${tools.debian}/usr/sbin/nft`),
    'containerd.toml': containerd(folder, tools),
    'cni/pods.conflist': json(POD_NETWORK),
    'kubelet.json': json({ ...KUBELET, maxOpenFiles, authentication: { x509: { clientCAFile: 'pki/ca.crt' } } }),
    'kube-proxy.json': json({ ...KUBE_PROXY, clientConnection: { kubeconfig: kubeconfigIn(folder) } }),
    Corefile: COREFILE,
    'kubeadm.yaml': kubeadm(folder, kubernetesVersion),
  };
  for (const [name, text] of Object.entries(files)) {
    await mkdir(path.dirname(path.join(folder, name)), { recursive: true });
    await writeFile(path.join(folder, name), text, { mode: name.startsWith('bin/') ? 0o755 : 0o644 });
  }
  const config = ['--config', path.join(folder, 'kubeadm.yaml')];
  await run('kubeadm', ['init', 'phase', 'certs', 'all', ...config]);
  await run('kubeadm', ['init', 'phase', 'kubeconfig', 'all', ...config, '--kubeconfig-dir', folder]);
}

const containerd = (folder: string, tools: Tools): string => `version = 2
disabled_plugins = [
  "io.containerd.internal.v1.opt", "io.containerd.monitor.v1.cgroups", "io.containerd.snapshotter.v1.aufs",
]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "${PAUSE_IMAGE}"
  disable_cgroup = true
  disable_apparmor = true
  restrict_oom_score_adj = true
  cni = { bin_dir = ${json(path.join(tools.containers, '../lib/cni'))}, conf_dir = ${json(`${folder}/cni`)} }
  registry = { config_path = ${json(`${folder}/hosts`)} }
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
  runtime_type = "io.containerd.runc.v2"
  options = { BinaryName = ${json(`${folder}/bin/crun`)}, NoNewKeyring = true }
`;

const POD_NETWORK = {
  cniVersion: '0.4.0',
  name: 'pods',
  plugins: [
    { type: 'ptp', ipam: { type: 'host-local', ranges: [[{ subnet: POD_RANGE }]], routes: [{ dst: '0.0.0.0/0' }] } },
  ],
};

const KUBELET = {
  apiVersion: 'kubelet.config.k8s.io/v1beta1',
  kind: 'KubeletConfiguration',
  featureGates: { KubeletInUserNamespace: true },
  cgroupsPerQOS: false,
  enforceNodeAllocatable: [],
  failSwapOn: false,
  evictionHard: {
    'memory.available': '0%',
    'nodefs.available': '0%',
    'nodefs.inodesFree': '0%',
    'imagefs.available': '0%',
  },
  imageGCHighThresholdPercent: 100,
  oomScoreAdj: 0,
  makeIPTablesUtilChains: false,
  containerRuntimeEndpoint: CONTAINERD,
  volumePluginDir: VOLUME_PLUGINS,
  clusterDNS: [NODE_IP],
  clusterDomain: 'cluster.local',
  resolvConf: '',
};

const KUBE_PROXY = {
  apiVersion: 'kubeproxy.config.k8s.io/v1alpha1',
  kind: 'KubeProxyConfiguration',
  mode: 'nftables',
  clusterCIDR: POD_RANGE,
  oomScoreAdj: 0,
  conntrack: { maxPerCore: 0, tcpEstablishedTimeout: '0s', tcpCloseWaitTimeout: '0s' },
};

const COREFILE = `cluster.local in-addr.arpa {
  bind ${NODE_IP}
  errors
  kubernetes {
    kubeconfig ${kubeconfigIn('.')} kubernetes-super-admin@kubernetes
    pods insecure
    ttl 30
  }
  cache 30
}
. {
  bind ${NODE_IP}
  template ANY ANY {
    rcode NXDOMAIN
  }
}
`;

/** Given the version and the address, kubeadm looks nothing up. */
function kubeadm(folder: string, kubernetesVersion: string): string {
  const apiVersion = 'kubeadm.k8s.io/v1beta4';
  const node = {
    kind: 'InitConfiguration',
    localAPIEndpoint: { advertiseAddress: NODE_IP },
    nodeRegistration: { name: NODE_NAME, criSocket: CONTAINERD },
  };
  const cluster = {
    kind: 'ClusterConfiguration',
    kubernetesVersion,
    certificatesDir: path.join(folder, 'pki'),
    encryptionAlgorithm: 'ECDSA-P256',
    networking: { serviceSubnet: SERVICE_RANGE },
  };
  return [node, cluster].map((part) => `---\n${json({ apiVersion, ...part })}\n`).join('');
}
