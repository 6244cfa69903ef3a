// Gives each pod that has the label a sidecar, which ships what the pod's containers write to /var/log/app.
import { type Container, defineOperator, defineWebhook, PermanentError } from 'stillpoint';

const LABEL = 'injector.stillpoint.dev/logs';
/** On a pod: which of its files to ship, as a pattern such as `access*.log`. */
const FILES = 'injector.stillpoint.dev/files';
const NAME = 'log-shipper';
const mount = { name: NAME, mountPath: '/var/log/app' };

const shipper = (files: string): Container => ({
  name: NAME,
  image: 'fluent/fluent-bit:4.0',
  args: ['--input=tail', `--prop=path=${mount.mountPath}/${files}`, '--output=stdout'],
  // This makes an init container a sidecar: it starts before the others, stops after them, and lets a Job end.
  restartPolicy: 'Always',
  volumeMounts: [{ ...mount, readOnly: true }],
  resources: { requests: { cpu: '10m', memory: '32Mi' }, limits: { memory: '64Mi' } },
  securityContext: {
    runAsNonRoot: true,
    runAsUser: 65534,
    readOnlyRootFilesystem: true,
    allowPrivilegeEscalation: false,
    capabilities: { drop: ['ALL'] },
    seccompProfile: { type: 'RuntimeDefault' },
  },
});

const sidecar = defineWebhook({
  name: 'sidecar',
  resource: { apiVersion: 'v1', kind: 'Pod', labels: { [LABEL]: 'on' } },
  // A pod that had started without its sidecar would lose its logs.
  failurePolicy: 'Fail',
  admit({ object: pod, old }) {
    const { spec, metadata } = pod;
    // It also sees its own result.
    if (!spec || spec.initContainers?.some(({ name }) => name === NAME)) return;
    // Containers cannot be added to a pod that exists.
    if (old) return { warnings: [`This pod has no ${NAME}. It gets one when it is created again.`] };

    const files = metadata.annotations?.[FILES] ?? '*.log';
    if (!/^[\w*][\w*.-]*$/.test(files)) throw new PermanentError(`${FILES} must be a file pattern, such as *.log.`);
    const taken = spec.containers.find(({ volumeMounts }) =>
      volumeMounts?.some(({ mountPath }) => mountPath === mount.mountPath),
    );
    if (taken) throw new PermanentError(`The container ${taken.name} mounts ${mount.mountPath}, where its logs go.`);

    const containers = spec.containers.map((each) => ({
      ...each,
      volumeMounts: [...(each.volumeMounts ?? []), mount],
    }));
    const initContainers = [shipper(files), ...(spec.initContainers ?? [])];
    const volumes = [...(spec.volumes ?? []), { name: NAME, emptyDir: {} }];
    return { object: { ...pod, spec: { ...spec, containers, initContainers, volumes } } };
  },
});

export default defineOperator({ name: 'injector', functions: [], webhooks: [sidecar] });
