muster_boot: disk
muster_disk: {only: true}
muster_image: head-next
muster_trial_time: 5m

muster_head_items:
  - {package: tree, why: Users look at their results with it}
  - {file: /etc/site/licence, content: "key=4711\n", why: The licence server reads it}
  - file: /etc/systemd/system/licences.service
    mode: "0644"
    content: |
      [Service]
      ExecStart=/bin/sleep infinity
      [Install]
      WantedBy=multi-user.target
    why: The licence server comes with no unit
  - {service: licences, why: Jobs check their licences out here}
  - {role: welcome, why: It tells new users where to start}
  - {file: /etc/resolv.conf, mode: "0644", content: "nameserver 127.0.0.1\n", why: The lab has no other}

# A container cannot mount NFS. This too is a file system of its own, which outlives the head.
muster_backup_to: /mnt/backups
muster_mounts:
  - path: /mnt/backups
    source: overlay
    type: overlay
    options: lowerdir=/shared/server/empty,upperdir=/shared/server/files,workdir=/shared/server/work
