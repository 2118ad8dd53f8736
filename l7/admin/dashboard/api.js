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

export function setToken(text) {
  // A header cannot carry other characters, and no token has them.
  token = stored('sessionStorage', 'token', text.replace(/[^!-~]/g, ''));
}

// call throws an error that has the status, if there was one. It forgets a token that is wrong.
export async function call(method, path, body) {
  const sent = token;
  const response = await fetch(`api/${path}`, {
    method, headers: sent ? { Authorization: `Bearer ${sent}` } : {}, signal: AbortSignal.timeout(10000),
    ...body && { body: JSON.stringify(body) },
  });
  const answer = await response.json().catch(() => ({ error: `the admin port answered ${response.status}, and not in JSON` }));
  if (response.ok && !answer.error) return answer;
  if (response.status === 401 && token === sent) setToken('');
  throw Object.assign(new Error(answer.error), { status: response.status });
}

export const get = path => call('GET', path);
