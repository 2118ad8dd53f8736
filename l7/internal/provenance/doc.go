// Package provenance remembers where a navigation came from while a challenge interrupts it.
//
// A challenge's page asks for its URL again, and the browser then speaks as if the visit had begun on the
// site: it says same-origin, names the page as the Referer, and adds the SameSite=Strict cookies. So each
// page comes with a signed cookie, a Record of the first request, from which the repeated one is restored.
//
//   - Every page has a cookie of its own and every repeat uses up one, so two tabs cannot spend each other's.
//   - Of several records that fit a request, the one that grants least is applied.
//   - A request that may be a repeat is taken for one.
//
// The package keeps no state and reads no clock. Times are Unix seconds.
package provenance
