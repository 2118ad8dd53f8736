package fleet

// RangesFile is the name by which Policy knows Ranges, which must lie beside it.
const RangesFile = "googlebot.json"

// Ranges is CrawlerRange, in the form that Google publishes.
const Ranges = `{"creationTime": "2026-01-01T00:00:00.000000", "prefixes": [{"ipv4Prefix": "` + CrawlerRange + `"}]}`

// Policy is all that Seawall is told of the sample site. Its crawler replaces the built-in one, so nothing is looked up.
const Policy = `members: {cookies: [` + SessionCookie + `], check: ` + AccountPath + `}
crawlers:
  googlebot: {agent: "*Googlebot*", addresses: ` + RangesFile + `}
`
