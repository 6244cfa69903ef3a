// The benchmark shares the cores with what it measures, so it uses node:http bare.
import http from 'node:http';
import https from 'node:https';

export function send(options: https.RequestOptions, body?: string) {
  return new Promise<string>((resolve, reject) => {
    const protocol = options.agent instanceof https.Agent ? https : http;
    const request = protocol.request(options, (response) => {
      let text = '';
      response
        .setEncoding('utf8')
        .on('error', reject)
        .on('data', (chunk) => (text += chunk));
      response.on('end', () => {
        const code = response.statusCode ?? 0;
        if (code < 300) resolve(text);
        else
          reject(
            Object.assign(new Error(`${options.method} ${options.path ?? '/'} answered ${code}: ${text}`), { code }),
          );
      });
    });
    request.on('error', reject).end(body);
  });
}
