// Package fleet sets scraper fleets and honest visitors on a site, and counts the page views that
// each class of visitor gets. docs/fleets.md gives the method.
//
// Invariants:
//   - Load goes only to a reserved [loopback.Port], for a bounded time.
//   - Everyone keeps to a schedule however the site fares, and a view's time runs from when it was due.
//   - Visitors and bots draw their addresses from the same networks. Only the search engine has its own.
//   - The package imports no part of the proxy.
package fleet
