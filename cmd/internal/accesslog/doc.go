// Package accesslog reads access logs: Seawall's own, the combined format of nginx and Apache, and those of Caddy,
// Traefik, HAProxy, Nginx Proxy Manager and AWS's Application Load Balancer.
//
//   - Requests come out in the order of their times, whatever the order of the files and, within a
//     window, of the lines.
//   - Memory is bounded by that window and the number of files, not by their length.
//   - No line is lost in silence: what cannot be read is counted, and what had to be guessed is noted.
package accesslog
