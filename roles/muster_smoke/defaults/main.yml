muster_smoke_head: "{{ muster_plan.head }}"
muster_smoke_folder: "{{ muster_smoke_jobs | default(role_path ~ '/files/jobs') }}"
muster_smoke_seconds: "{{ muster_smoke_timeout | default('5m') | muster_read_as('muster_smoke_timeout') }}"
muster_smoke_subject: "{{ muster_plan.digest }}"
muster_smoke_suite_folders: >-
  {{ [role_path ~ '/files/suite', muster_smoke_folder] + ([muster_smoke_suite] if muster_smoke_suite is defined else []) }}
