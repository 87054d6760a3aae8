# The robot of `horde demo`: round, on two wheels, in a 3 m by 2 m arena under a lamp.
rate_hz: 10
sensors:
  sonar: {range: [0, 3], size: 8}   # metres of free floor: ahead first, then anticlockwise
  bump: [0, 1]
  light: [0, 1000]                  # lux, from above
  eye: {range: [0, 700], size: 4}   # lux: ahead, left, behind, right
  speed: [-0.6, 0.6]                # m/s
  turn: [-3, 3]                     # rad/s
actions: [forward, left, right, back]

# A greedy question learns step by step, and so needs features that suit it. The contrast between
# opposite eyes says how far ahead the lamp is, and how far to the left.
features:
  lamp:
    - bias
    - tiles:
        of: [&lamp_ahead "(eye[0] - eye[2]) / light", &lamp_left "(eye[1] - eye[3]) / light"]
        range: [-1, 1]
        tilings: 16

questions:
  - {name: seconds_to_wall, policy: forward, termination: bump > 0, reward: dt}
  - {name: light_at_wall, policy: forward, termination: bump > 0, outcome: light}
  - name: seek_light
    policy: greedy
    reward: clip(light - prev(light), -50, 50)   # More than that was the lamp's doing.
    horizon: 1
    lambda: 0
    features: lamp
  - {name: seconds_to_wall_behind, policy: back, termination: bump > 0, reward: dt}
  - {name: bump_soon, policy: forward, termination: bump > 0, outcome: 1, horizon: 0.3}

  # Nexting: each signal's average over four horizons.
  - &nexting
    name: "{s}@{h}s"
    for_each: {s: [light, "eye[0]", "eye[1]", "eye[2]", "eye[3]"], h: &horizons [0.1, 0.5, 2, 8]}
    reward: "{s}"
    horizon: "{h}"
    average: true
  - <<: *nexting
    for_each: {s: [bump, speed, turn], h: *horizons}
  - <<: *nexting
    name: "sonar[{i}]@{h}s"
    for_each: {i: {count: 8}, h: *horizons}
    reward: "sonar[{i}]"

  # The same, if the robot kept to one action.
  - name: "light@{h}s:{a}"
    for_each: {h: [0.2, 0.5], a: &actions [forward, left, right, back]}
    policy: "{a}"
    reward: light
    horizon: "{h}"
    average: true
  - name: "sonar[{i}]@{h}s:{a}"
    for_each: {i: {count: 8}, h: [0.2, 0.5], a: *actions}
    policy: "{a}"
    reward: "sonar[{i}]"
    horizon: "{h}"
    average: true

  # The share of the coming time for which a signal is past a level.
  - <<: *nexting
    name: "light_over_{lux}@{h}s"
    for_each: {lux: [200, 250, 300, 350, 400, 450, 500, 550, 600, 650, 700, 750, 800, 850, 900], h: *horizons}
    reward: "light > {lux}"
  - <<: *nexting
    name: "eye[{i}]_over_{lux}@{h}s"
    for_each: {i: {count: 4}, lux: [50, 100, 150, 200, 250, 300, 350, 400, 450, 500, 550], h: *horizons}
    reward: "eye[{i}] > {lux}"
  - <<: *nexting
    name: "sonar[{i}]_under_{cm}cm@{h}s"
    for_each:
      i: {count: 8}
      cm: [10, 20, 30, 40, 50, 60, 70, 80, 90, 100, 110, 120, 130, 140, 150, 160, 170, 180, 190, 200]
      h: *horizons
    reward: "sonar[{i}] < {cm} / 100"
