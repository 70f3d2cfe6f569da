// A saved page must not go on saying yes after the time for which it could vouch.
const verdict = document.getElementById("verdict");
const expire = () => verdict.classList.toggle("expired", Date.now() > Date.parse(verdict.dataset.until));
expire();
setInterval(expire, 60000);
