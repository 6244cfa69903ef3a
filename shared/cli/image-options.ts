// What `build` and `deploy` need in order to make an image.
import { InvalidArgumentError, Option } from 'commander';
import { UsageError } from '../kube/errors.ts';

export const baseOption = (): Option =>
  new Option('--base <image>', 'the image to add the bundle to; it must run Node on its command')
    .default('gcr.io/distroless/nodejs24-debian13:nonroot')
    .argParser((value) => {
      if (/^\w[\w./:@-]*$/.test(value)) return value;
      throw new InvalidArgumentError('Give an image, such as node:24-slim.');
    });

/** From PATH, or else from conda-forge if the user has micromamba. */
export async function findCrane(): Promise<string> {
  const { findProgram } = await import('../local/cluster/programs.ts');
  const { installFromConda } = await import('../local/cluster/conda.ts');
  const installed = async (): Promise<string> =>
    `${await installFromConda('crane', ['crane'], { onProgress: console.error })}/crane`;
  return (
    findProgram('crane', process.env.PATH) ??
    installed().catch((error: Error) => {
      throw new UsageError(
        `Images are made with crane, which is not on PATH, and ${error.message} ` +
          'Get crane from https://github.com/google/go-containerregistry/releases, Homebrew or conda-forge.',
      );
    })
  );
}
