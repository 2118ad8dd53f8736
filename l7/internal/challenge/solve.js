(function () {
  "use strict";
  var status = document.getElementById("status"), work = document.getElementById("work");
  var puzzle = work.getAttribute("data-puzzle"), shift = 32 - puzzle.split(".")[1];
  var needsCookies = "This site needs cookies for a short check. Allow them, then reload the page.";
  var failed = "The check did not succeed. Reload the page to try again.";

  // Plain HTTP has no crypto.subtle. SHA-256's constants are the fractions of the primes' roots.
  var K = new Int32Array(64), H = new Int32Array(8), W = new Int32Array(64), n, p, d;
  for (n = 0, p = 2; n < 64; p++) {
    for (d = 2; p % d; d++);
    if (d < p) continue;
    if (n < 8) H[n] = Math.sqrt(p) % 1 * 4294967296;
    K[n++] = Math.pow(p, 1 / 3) % 1 * 4294967296;
  }
  // One block: the part, the nonce, the puzzle, padding.
  for (n = 0; n <= puzzle.length; n++) W[2 + (n >> 2)] |= (puzzle.charCodeAt(n) || 128) << 24 - n % 4 * 8;
  W[15] = (8 + puzzle.length) * 8;

  function firstWord() {
    var a = H[0], b = H[1], c = H[2], d = H[3], e = H[4], f = H[5], g = H[6], h = H[7], i, x, y;
    for (i = 16; i < 64; i++) {
      x = W[i - 15];
      y = W[i - 2];
      W[i] = W[i - 16] + W[i - 7] + ((x >>> 7 | x << 25) ^ (x >>> 18 | x << 14) ^ x >>> 3) +
        ((y >>> 17 | y << 15) ^ (y >>> 19 | y << 13) ^ y >>> 10) | 0;
    }
    for (i = 0; i < 64; i++) {
      x = h + ((e >>> 6 | e << 26) ^ (e >>> 11 | e << 21) ^ (e >>> 25 | e << 7)) + (e & f ^ ~e & g) + K[i] + W[i] | 0;
      y = ((a >>> 2 | a << 30) ^ (a >>> 13 | a << 19) ^ (a >>> 22 | a << 10)) + (a & b ^ a & c ^ b & c) | 0;
      h = g; g = f; f = e; e = d + x | 0; d = c; c = b; b = a; a = x + y | 0;
    }
    return a + H[0] | 0;
  }

  // The work goes in slices, by messages, since timers crawl in a tab that is not shown.
  var nonces = [], turns = new MessageChannel();
  turns.port1.onmessage = function () {
    for (var tries = 0; tries < 50000; tries++, W[1]++) {
      if (firstWord() >>> shift) continue;
      work.value = W[0] = nonces.push(W[1] >>> 0);
      if (nonces.length === 32) return redeem();
    }
    turns.port2.postMessage(0);
  };

  function stop(why) {
    work.hidden = true;
    status.textContent = why;
  }

  // A 429 is the address's rate limit, which passes.
  function ask(solution, tries, then, otherwise) {
    var request = new XMLHttpRequest();
    request.open("HEAD", location.origin + location.pathname + location.search);
    request.setRequestHeader("Seawall-Solution", solution);
    request.timeout = 20000;
    request.onloadend = function () {
      var wait = Math.min(request.getResponseHeader("Retry-After") || 1, 60) * 1000;
      if (request.status === 204) then();
      else if (request.status === 403) stop(otherwise);
      else if (tries > 1) setTimeout(ask, wait, solution, tries - 1, then, otherwise);
      else stop(failed);
    };
    request.send();
  }

  // The page is loaded again only once the pass is known to come back.
  function redeem() {
    ask(puzzle + ":" + nonces.join(), 3, function () {
      ask("check", 3, function () {
        if (looping()) stop(failed);
        else location.reload();
      }, needsCookies);
    }, failed);
  }

  // An address that keeps changing its network could still go round for ever.
  function looping() {
    try {
      var now = Date.now(), recent = JSON.parse(sessionStorage.seawall || "[]").filter(function (then) {
        return now - then < 120000;
      });
      sessionStorage.seawall = JSON.stringify(recent.length < 3 ? recent.concat(now) : []);
      return recent.length >= 3;
    } catch (noStorage) {
      return false;
    }
  }

  if (!navigator.cookieEnabled) return stop(needsCookies);
  status.textContent = "Your browser is doing a short check. The page follows by itself.";
  work.hidden = false;
  turns.port2.postMessage(0);
})();
