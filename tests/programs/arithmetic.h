// Formulas that are compiled both for the host and for a GPU, and must give the same bits on each.
// Their inputs are random bits. Between them they use most of the instructions that an address can depend on.
#ifdef __HIP__
#define BOTH __attribute__((host, device))
#else
#define BOTH
#endif

typedef unsigned long long u64;
typedef long long i64;
typedef unsigned u32;
typedef unsigned short two_shorts __attribute__((vector_size(4)));
typedef float two_floats __attribute__((vector_size(8)));

enum { FORMULAS = 44 };

template <class To, class From> BOTH static To bits(From from) {
  To to = {};
  __builtin_memcpy(&to, &from, sizeof from < sizeof to ? sizeof from : sizeof to);
  return to;
}

BOTH __attribute__((noinline)) static u32 fibonacci(u32 n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
BOTH __attribute__((noinline)) static u32 twice(u32 n) { return 2 * n; }

BOTH static u64 formula(int which, u64 a, u64 b) {
  const u32 x = a, y = b >> b % 32 >> 32 | 1;
  const int signed_x = x, signed_y = b >> 63 ? -(int)(y >> 1 | 1) : (int)(y >> 1 | 1);
  const u64 divisor = b >> a % 60 | 1;
  const float f = signed_x / 1024.0f, g = (int)(b | 1) / 65536.0f;
  const double d = (i64)a / 3e9, e = (i64)(b | 1) / 7e15;
  const _Float16 h = (short)a / 512.0f, k = (short)(b | 1) / 4096.0f;
  u32 table[16];
  switch (which) {
    case 0: return x / y;
    case 1: return x % y;
    case 2: return signed_x / signed_y;
    case 3: return signed_x % signed_y;
    case 4: return a / divisor;
    case 5: return a % divisor;
    case 6: return (i64)a / (i64)(divisor >> 1 | 1);
    case 7: return a * b + (a >> 7) - b;
    case 8: return (unsigned __int128)a * b >> 64;
    case 9: return (i64)signed_x * signed_y + (i64)b;
    case 10: return a << b % 64 ^ a >> b % 61 ^ (i64)a >> b % 59;
    case 11: return (x << y % 32 | x >> (32 - y % 32) % 32) + (signed_x >> y % 29);
    case 12: return __builtin_popcountll(a) + 64 * __builtin_clzll(divisor) + 4096 * __builtin_ctzll(a << b % 40 | 1ull << 63);
    case 13: return __builtin_bswap64(a) ^ __builtin_bswap32(y) ^ __builtin_bswap16(x);
    case 14: return (x & y) | (~x & (u32)(a >> 32));
    case 15: return (signed char)(a >> 8) * (short)(b >> 16) + (unsigned char)(a >> 24) * (unsigned short)b;
    case 16: return (unsigned short)a / ((unsigned short)b | 1) + (signed char)a / ((signed char)(b & 0x7f) | 1);
    case 17: return (x & 0xffffff) * (y & 0xffffff) + (x >> 5 & 0x1ff) + ((int)(x << 9) >> 21);
    case 18: return signed_x < -9 ? -9 : signed_x > 99999 ? 99999 : signed_x;
    case 19: return ((i64)a < (i64)b) + 2 * (a < b) + 4 * (signed_x >= signed_y) + 8 * ((short)a > (short)b);
    case 20: return (x > y ? x - y : 0) + (u64)(x + y < x ? ~0u : x + y);
    case 21: return bits<u32>(bits<two_shorts>(x) * bits<two_shorts>(y) + (bits<two_shorts>(x) >> 3));
    case 22: return bits<u32>(f / g);
    case 23: return bits<u32>(__builtin_sqrtf(__builtin_fabsf(f)));
    case 24: return bits<u32>(__builtin_fmaf(f, -g, 0.5f));
    case 25: return bits<u64>(two_floats{f, g} * two_floats{g, 2.0f} - two_floats{1.0f, f});
    case 26: return (i64)__builtin_floorf(f) + (int)__builtin_ceilf(g) + (int)__builtin_rintf(f) + (u32)__builtin_fabsf(g);
    case 27: return bits<u32>(__builtin_fminf(f, g)) ^ bits<u32>(__builtin_fmaxf(f, -g)) >> 1;
    case 28: return bits<u32>((float)a) ^ (u64)bits<u32>((float)(i64)b) << 32;
    case 29: return (u64)(__builtin_fabsf(f) * 1e9f);
    case 30: return bits<u64>(d / e);
    case 31: return bits<u64>(__builtin_sqrt(__builtin_fabs(d)));
    case 32: return bits<u64>(__builtin_fma(d, e, (double)f));
    case 33: return (i64)(d * e) + (int)__builtin_trunc(e) + bits<u32>((float)d);
    case 34: return bits<u32>(__builtin_ldexpf(f, b % 40)) + bits<u64>(__builtin_ldexp(d, -(int)(b % 40)));
    case 35: return __builtin_isnan(bits<float>(x | 0x7f000000)) + 2 * __builtin_isnormal(bits<float>(y)) + 4 * (f < g);
    case 36: return bits<u32>((_Float16)(h * k)) | (u64)bits<u32>((_Float16)(h - k)) << 16;
    case 37: return bits<u32>((float)h * (float)k) + (short)h + (h < k);
    case 38: return bits<u32>((float)(unsigned char)(a >> 16) * (float)(unsigned char)b);
    case 39: return fibonacci(a % 9);
    case 40: return (a & 1 ? fibonacci : twice)(b % 7);
    case 41:
      for (u32 i = 0; i < 16; i++) table[i] = x * i;
      table[b % 16] += 5;
      return table[a % 16] + table[a / 16 % 16];
    case 42:
      for (u32 steps = 0, n = x % 1000 + 1;; steps++, n = n % 2 ? 3 * n + 1 : n / 2)
        if (n == 1 || steps == y % 50) return steps;
    default: return a / 1000003 + x % 7 + signed_x / 12;
  }
}
