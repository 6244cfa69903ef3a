// How a catalog presents an operator, which its code does not say.
import * as z from 'zod';
import { UsageError } from '../../kube/errors.ts';

const text = z.string().min(1);

const LISTING = z
  .strictObject({
    displayName: text,
    description: text,
    keywords: z.array(text),
    categories: z.array(text),
    maturity: text,
    provider: z.strictObject({ name: text, url: z.url().optional() }),
    maintainers: z.array(z.strictObject({ name: text, email: z.email() })),
    links: z.array(z.strictObject({ name: text, url: z.url() })),
    icon: z
      .array(
        z.strictObject({
          base64data: z.base64().min(1),
          mediatype: z.enum(['image/gif', 'image/jpeg', 'image/png', 'image/svg+xml']),
        }),
      )
      .max(1),
    examples: z.array(z.looseObject({ apiVersion: text, kind: text })),
  })
  .partial();

export type Listing = z.infer<typeof LISTING>;

export function listingOf(given: unknown, file: string): Listing {
  const { data, error } = LISTING.safeParse(given);
  if (error) throw new UsageError(`${file} is no listing.\n${z.prettifyError(error)}`);
  return data;
}
