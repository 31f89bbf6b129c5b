// An OpenID Connect provider on loopback. Any password signs in; only "nurse" is in the group "rapid-response".
// usage: node provider.mjs REDIRECT_URI
import http from 'node:http';
import Provider from 'oidc-provider';

const server = http.createServer().listen(0, '127.0.0.1', () => {
  const issuer = `http://127.0.0.1:${server.address().port}`;
  const provider = new Provider(issuer, {
    clients: [{ client_id: 'labcue', client_secret: 'a secret: with odd+signs', redirect_uris: [process.argv[2]] }],
    claims: { openid: ['sub'], profile: ['name'], groups: ['groups'] },
    cookies: { keys: ['for tests'] },
    findAccount: (_, sub) => ({
      accountId: sub,
      claims: () => ({ sub, name: `Test ${sub}`, groups: sub === 'nurse' ? ['staff', 'rapid-response'] : ['staff'] }),
    }),
  });
  server.on('request', provider.callback());
  console.log(issuer);
});
