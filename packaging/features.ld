/* Linux maps 64 kB or more of a program for each page that runs. So the code of each large feature is put
   together, by the names of its crates and modules, and stays out of memory until it is used. */
SECTIONS {
  .text.features : {
    *(.text.*[0-9$]h2[0-9.]* .text.*hyper* .text.*[0-9$.]http[0-9._]* .text.*oidc*)
    *(.text.*rustls* .text.*webpki* .text.*[0-9$]ring[0-9.]* .text.*3tls*)
    *(.text.*yaml* .text.*norway* .text.*regex_lite* .text.*6config* .text.*5setup*)
    *(.text.*discover*)
    *(.text.*2db5write* .text.*db..write* .text.*[0-9.]undo* .text.*history* .text.*[0-9.]jobs* .text.*[0-9.]bulk*)
  }
} INSERT AFTER .text;
