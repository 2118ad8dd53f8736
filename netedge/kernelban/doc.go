// Package kernelban mirrors an edge's bans into an nftables table, so that the kernel drops a banned
// client's packets.
//
//   - The kernel drops only what the listeners would refuse at accept. Whatever is in doubt or does not
//     fit is left out, and the listeners go on refusing it.
//   - It reads and changes no table but its own, which is named after the edge's lowest address.
//   - The rules hold under a lease that the process renews. The table of a process that was killed
//     stops dropping by itself.
//   - The lease's name is the process's own, and every change renews it in the same transaction. So a
//     process whose table was taken over can neither change nor remove it.
package kernelban
