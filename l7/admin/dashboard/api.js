// A browser may forbid storage. The page then works, and forgets at a reload.
export function stored(area, name, value) {
  try {
    if (value !== undefined) window[area].setItem(name, value);
    return window[area].getItem(name) ?? '';
  } catch {
    return value ?? '';
  }
}

let token = stored('sessionStorage', 'token');

export const hasToken = () => token !== '';
const keepToken = text => { token = stored('sessionStorage', 'token', text); };

// call throws an error that has the status, if there was one. It forgets a token that has become wrong.
export async function call(method, path, body, sent = token) {
  const response = await fetch(`api/${path}`, {
    method, headers: sent ? { Authorization: `Bearer ${sent}` } : {}, signal: AbortSignal.timeout(10000),
    ...body && { body: JSON.stringify(body) },
  });
  const answer = await response.json().catch(() => ({ error: `the admin port answered ${response.status}, and not in JSON` }));
  if (response.ok && !answer.error) return answer;
  if (response.status === 401 && token === sent) keepToken('');
  throw Object.assign(new Error(answer.error), { status: response.status });
}

export const get = path => call('GET', path);

// useToken keeps the old token unless the proxy takes the new one.
export async function useToken(text) {
  // A header cannot carry other characters, and no token has them.
  const offered = text.replace(/[^!-~]/g, '') || '?';
  await call('POST', 'token', undefined, offered);
  keepToken(offered);
}
