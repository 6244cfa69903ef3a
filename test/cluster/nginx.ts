// The image that a Website asks for, made from Debian's nginx, since the node cannot reach Docker Hub.
import { pushImage } from '../node/images.ts';
import { unpackFromDebian } from '../node/tools.ts';

const TEMPORARY = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'];
const CONFIGURATION = `daemon off;
pid /tmp/nginx.pid;
events {}
http {
  access_log off;
  ${TEMPORARY.map((name) => `${name}_temp_path /tmp/${name};`).join('\n  ')}
  server {
    listen 8080;
    root /usr/share/nginx/html;
  }
}
`;

export const fetchNginx = () => unpackFromDebian('nginx', ['nginx']);

export async function pushNginx(): Promise<void> {
  await pushImage('nginxinc/nginx-unprivileged:1.28-alpine', {
    files: { '/usr/sbin/nginx': `${await fetchNginx()}/usr/sbin/nginx` },
    texts: { '/etc/nginx/nginx.conf': CONFIGURATION },
    entrypoint: ['/usr/sbin/nginx', '-e', 'stderr'],
    user: 101,
  });
}
