// Package shm maps a file that outlives the process and that several processes may share.
//
// Invariants:
//   - The body holds no pointers, and has one size for the life of the file. A file of another size or
//     version is replaced, never resized, so a process that still maps it is not disturbed.
//   - While another process uses the file, its replacement is a draft until Commit, so a failed start changes nothing.
//   - All its space is reserved at the start, so touching the body never fails. A page joins the process when it is first touched.
//   - Each attached process owns one column. A column is alive while an open-file-description lock is held
//     on its byte, which the kernel drops however the process ends. Process ids are never used.
//   - Creating, attaching and reaping exclude one another through one more such lock.
//   - Only a regular file of the same user, with one name and mode 0600, is trusted.
package shm
