// options.shield: the page is a rung of the shield's. queues: a reader who fails may still wait for a
// turn. manual: the page must not ask again by itself. repeat: another way to ask again.
function solve(options) {
  var status = document.getElementById("status"), work = document.getElementById("work");
  var puzzle = work.getAttribute("data-puzzle"), shift = 32 - puzzle.split(".")[1];
  var needsCookies = "This site needs cookies for a short check. Allow them, then reload the page.";
  var failed = "The check did not succeed. Reload the page to try again.";
  var began = Date.now(), askedAt = began - performance.now(), over = false;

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

  // Of several tabs the oldest works, and the others wait for as long as they hear from it.
  var tabs = window.BroadcastChannel && new BroadcastChannel("seawall"), age = began + Math.random(), waitUntil = 0;
  var pulse = setInterval(announce, 500);
  function announce() {
    if (tabs && !over && Date.now() >= waitUntil) tabs.postMessage(age);
  }
  if (tabs) tabs.onmessage = function (message) {
    if (message.data === "passed") check(goOn, function () {});
    else if (message.data < age) waitUntil = Date.now() + 2500;
    else announce();
  };

  // The work goes in slices, by messages, since timers crawl in a tab that is not shown.
  var nonces = [], turns = new MessageChannel();
  function turn() {
    if (over) return;
    if (Date.now() < waitUntil) return setTimeout(turn, 250);
    if (nonces.length === 32) return redeem();
    for (var tries = 0; tries < 50000 && nonces.length < 32; tries++, W[1]++) {
      if (!(firstWord() >>> shift)) work.value = W[0] = nonces.push(W[1] >>> 0);
    }
    turns.port2.postMessage(0);
  }
  turns.port1.onmessage = turn;

  function stop(words) {
    over = work.hidden = true;
    clearInterval(pulse);
    status.textContent = words;
  }

  // The record of where the visit came from lasts ten minutes. Without it only the reader may ask again.
  function mayRepeat() {
    return !options.manual && (!options.shield || Date.now() - began < 540000);
  }

  function giveUp(why) {
    if (over) return;
    if (!options.queues || !mayRepeat()) return stop(why);
    stop("This site is busy, and the check did not work in your browser. This page tries again every {{pause}} seconds, until it is your turn.");
    setTimeout(repeat, {{pause}} * 1000);
  }

  // A 429 is the address's rate limit, which passes. Any answer of the upstream's means that the challenge is off.
  function ask(solution, tries, then, otherwise) {
    var request = new XMLHttpRequest();
    request.open("HEAD", location.origin + location.pathname + location.search);
    request.setRequestHeader("Seawall-Solution", solution);
    request.timeout = 20000;
    request.onloadend = function () {
      var wait = Math.min(request.getResponseHeader("Retry-After") || 1, 60) * 1000;
      if (request.status === 403) otherwise();
      else if (request.status && request.status !== 429 && request.status < 500) then();
      else if (tries > 1) setTimeout(ask, wait, solution, tries - 1, then, otherwise);
      else giveUp(failed);
    };
    request.send();
  }

  function check(then, otherwise) {
    if (!over) ask("check", 3, then, otherwise);
  }

  // The page is loaded again only once the pass is known to come back.
  function redeem() {
    ask(puzzle + ":" + nonces.join(), 3, function () {
      if (tabs) tabs.postMessage("passed");
      check(goOn, function () { giveUp(needsCookies); });
    }, function () { giveUp(failed); });
  }

  function goOn() {
    if (over) return;
    if (!mayRepeat()) return stop("The check is done. Reload the page to go on.");
    if (looping()) return giveUp(failed);
    stop("{{onItsWay}}");
    document.getElementById("title").textContent = document.title = "The check is done";
    (options.repeat || repeat)(stop);
  }

  // A pass that reaches the check but not the page could go round for ever. Only rounds in a row count: this
  // page was asked for while the last one was still shown.
  function looping() {
    try {
      var here = location.href.split("#")[0], last = JSON.parse(sessionStorage.seawall || "{}");
      var rounds = last.url === here && askedAt <= last.at ? last.rounds + 1 : 0;
      onpagehide = function () {
        sessionStorage.seawall = JSON.stringify(rounds < 3 ? {url: here, at: Date.now(), rounds: rounds} : {});
      };
      return rounds >= 3;
    } catch (noStorage) {
      return false;
    }
  }

  // A visit may scroll to a text fragment only once, which this page must not use up. Only another directive replaces it.
  if (askedURL().indexOf(":~:") > 0) history.replaceState(null, "", location.href.split("#")[0] + "#:~:none");
  if (!navigator.cookieEnabled) return giveUp(needsCookies);
  status.textContent = "Your browser is doing a short check. The page follows by itself.";
  work.hidden = false;
  announce();
  // Another tab may have earned the pass while this page was on its way.
  check(goOn, function () {});
  turns.port2.postMessage(0);
}
