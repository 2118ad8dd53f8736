// Package configs turns flags, the environment and the policy file into each package's options.
//
//   - One table describes every setting. It drives the flags, the variables, the file's top-level keys
//     and the help, so they cannot drift apart.
//   - A flag beats the environment, which beats the file. A list is replaced whole, never merged.
//   - An error says where the value was given, what it was, and a right form. It never holds a password.
//   - This package checks the file's shape and units; l7 checks what a policy means.
//   - Loading opens no socket, and a [Config] is never changed once it has been returned. Configs share
//     the lists and keys whose files have not changed between them.
//   - Files are read only when the caller loads or polls. When to do so, and whether to reload, is its choice.
package configs
