import type { OperatorDefinition } from '../definition/operator.ts';
import { installationOf } from './installation.ts';
import { type ManifestOptions, tokenSecretOf } from './manifests.ts';
import { runtimeVariables } from './operator-pod.ts';

/** The variables that an app on Deno Deploy needs. It says where to find a secret value, and never holds one. */
export function denoInstructions(operator: OperatorDefinition, options: ManifestOptions): string {
  const { name, settings } = operator;
  const installation = installationOf(options);
  const fromSecret = (secret: string, key: string): string =>
    `(the key ${key} of the Secret ${installation.namespace}/${secret}, decoded)`;
  const own = Object.entries(settings.env).map(([variable, value]) => {
    if (typeof value === 'string') return [variable, '(as in settings.env)'];
    return [
      variable,
      'secret' in value ? fromSecret(value.secret, value.key) : `(in place of a pod's ${value.fieldRef})`,
    ];
  });
  const variables = {
    ...Object.fromEntries(own),
    STILLPOINT_API_SERVER: "(the API server's public URL)",
    STILLPOINT_API_CA: fromSecret(tokenSecretOf(name), 'ca.crt'),
    STILLPOINT_API_TOKEN: fromSecret(tokenSecretOf(name), 'token'),
    ...runtimeVariables(operator, installation, options),
  };
  return [
    "Knative's authentication-oidc feature must be on. Set these in the app's Production context, and in no other:",
    ...Object.entries(variables).map(([variable, value]) => `  ${variable}=${value}`),
    ...settings.secrets.map((secret) => `  and every key of the Secret ${installation.namespace}/${secret}`),
  ].join('\n');
}
