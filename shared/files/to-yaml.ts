import { Document, Scalar, visit } from 'yaml';

// Go's YAML takes more for a number, a date or a boolean than any specification does, so only what is plainly a word
// goes unquoted.
const STARTS_LIKE_A_WORD = /^([A-Za-z/]|\.[a-z]+\.|\d+(m|[KMGTPE]i)$)/;
// YAML 1.1 reads these as line breaks, or refuses them, and the library escapes none of them.
// Helm deletes `<no value>` from all that it renders.
const UNPRINTABLE = /[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]|<(?=no value>)/g;

function toDocument(value: object): string {
  // The round trip drops undefined, and leaves no object shared, which would become an anchor.
  const document = new Document(JSON.parse(JSON.stringify(value)), { compat: 'yaml-1.1' });
  visit(document, {
    Scalar(_key, node) {
      if (typeof node.value !== 'string') return;
      const isBlock = /^\S.*\n/.test(node.value);
      if (node.value.match(UNPRINTABLE) || !(isBlock || STARTS_LIKE_A_WORD.test(node.value)))
        node.type = Scalar.QUOTE_DOUBLE;
    },
  });
  return document
    .toString({ lineWidth: 0, directives: false, doubleQuotedAsJSON: true })
    .replace(UNPRINTABLE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/** One document for each object, written so that kubectl, which reads YAML 1.1, gets the same values back. */
export const toYaml = (objects: readonly object[]): string => objects.map(toDocument).join('---\n');
