name: accounts
description: account password login email newsletter username profile
source: Account help page
facts: {password: reset link, username: cannot change}
