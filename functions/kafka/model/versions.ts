export const VERSION = /^4\.\d+\.\d+$/;

/** The highest `metadata.version` of each release, from its class MetadataVersion. */
const NEWEST_METADATA: Record<string, number> = { '4.0': 25, '4.1': 27, '4.2': 29, '4.3': 30 };

/** A release that is not listed is a later one. */
export const newestMetadataOf = (version: string): number => NEWEST_METADATA[version.replace(/\.\d+$/, '')] ?? Infinity;

/** The release that a tag such as `4.1.0` or `4.1.0-patched` names. */
export const versionInTag = (image = ''): string | undefined => /:([34]\.\d+\.\d+)(-[\w.-]*)?(@.*)?$/.exec(image)?.[1];

/** Only a tag that is a version and nothing more stands in for `spec.version`. */
export const versionOf = (image = ''): string | undefined => image.split(/[:@]/).find((part) => VERSION.test(part));
