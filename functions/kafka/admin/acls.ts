// ACLs, in the words of Kafka's constants and in the numbers of its protocol.
import * as kafka from '@platformatic/kafka';

/** In the words of Kafka's own constants, such as `TRANSACTIONAL_ID`. */
export interface Acl {
  resource: keyof typeof kafka.ResourceTypes;
  name: string;
  pattern: keyof typeof kafka.ResourcePatternTypes;
  operation: keyof typeof kafka.AclOperations;
  permission: keyof typeof kafka.AclPermissionTypes;
}

export const encoded = (user: string, acls: Acl[]): kafka.Acl[] =>
  acls.map((acl) => ({
    resourceType: kafka.ResourceTypes[acl.resource],
    resourceName: acl.name,
    resourcePatternType: kafka.ResourcePatternTypes[acl.pattern],
    principal: `User:${user}`,
    host: '*',
    operation: kafka.AclOperations[acl.operation],
    permissionType: kafka.AclPermissionTypes[acl.permission],
  }));

export const allOf = (user: string): kafka.AclFilter => ({
  resourceType: kafka.ResourceTypes.ANY,
  resourceName: null,
  resourcePatternType: kafka.ResourcePatternTypes.ANY,
  principal: `User:${user}`,
  host: null,
  operation: kafka.AclOperations.ANY,
  permissionType: kafka.AclPermissionTypes.ANY,
});

export function without(acls: kafka.Acl[], others: kafka.Acl[]): kafka.Acl[] {
  const keyOf = (acl: kafka.Acl): string => JSON.stringify(acl, Object.keys(acl).sort());
  const known = new Set(others.map(keyOf));
  return acls.filter((acl) => !known.has(keyOf(acl)));
}

/** Such as `ALLOW READ on LITERAL TOPIC orders`. */
export function inWords(acl: kafka.Acl): string {
  const word = (words: Record<string, number>, code: number): string | undefined =>
    Object.keys(words).find((name) => words[name] === code);
  const right = `${word(kafka.AclPermissionTypes, acl.permissionType)} ${word(kafka.AclOperations, acl.operation)}`;
  const kind = `${word(kafka.ResourcePatternTypes, acl.resourcePatternType)} ${word(kafka.ResourceTypes, acl.resourceType)}`;
  return `${right} on ${kind} ${acl.resourceName}${acl.host === '*' ? '' : ` from ${acl.host}`}`;
}
